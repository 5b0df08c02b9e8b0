agent:
  command:
    - sh
    - -c
    - &sandbox >-
      exec bwrap --unshare-all --die-with-parent --clearenv --setenv PATH /usr/bin:/bin
      --ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64
      --proc /proc --dev /dev --tmpfs /tmp --bind . /work --chdir /work "$0" "$@"
    - python3
    - fixer.py
trials: 3
cases:
  - input: Fix the bug in add.
    files: [repo/., fixer.py]
    checks:
      - command: {run: [sh, -c, *sandbox, python3, hidden_test.py], files: [hidden_test.py]}
