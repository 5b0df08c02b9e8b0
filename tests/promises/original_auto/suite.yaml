agent: {python: "bot.py:answer"}
trials: auto
checks: [{equals: right}]
gate: {baseline: baseline.json}
cases:
  - {id: c0, input: 0}
  - {id: c1, input: 1}
  - {id: c2, input: 2}
  - {id: c3, input: 3}
  - {id: c4, input: 4}
  - {id: c5, input: 5}
  - {id: c6, input: 6}
  - {id: c7, input: 7}
  - {id: c8, input: 8}
  - {id: c9, input: 9}
  - {id: c10, input: 10}
  - {id: c11, input: 11}
  - {id: c12, input: 12}
  - {id: c13, input: 13}
  - {id: c14, input: 14}
  - {id: c15, input: 15}
  - {id: c16, input: 16}
  - {id: c17, input: 17}
  - {id: c18, input: 18}
  - {id: c19, input: 19}
  - {id: c20, input: 20}
  - {id: c21, input: 21}
  - {id: c22, input: 22}
  - {id: c23, input: 23}
  - {id: c24, input: 24}
  - {id: c25, input: 25}
  - {id: c26, input: 26}
  - {id: c27, input: 27}
  - {id: c28, input: 28}
  - {id: c29, input: 29}
  - {id: c30, input: 30}
  - {id: c31, input: 31}
  - {id: c32, input: 32}
  - {id: c33, input: 33}
  - {id: c34, input: 34}
  - {id: c35, input: 35}
  - {id: c36, input: 36}
  - {id: c37, input: 37}
  - {id: c38, input: 38}
  - {id: c39, input: 39}
