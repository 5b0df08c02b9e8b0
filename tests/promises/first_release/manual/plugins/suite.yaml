agent: {parrot: {times: 2}}
checks: [{max_words: 40}, {not_max_words: 1, at: title}]
