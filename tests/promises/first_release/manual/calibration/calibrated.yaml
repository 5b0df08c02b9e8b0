judge: {model: "openai:gpt-4o", calibration: judge.json}
gate: {calibrated: true}   # undecided unless every judge check has passed calibration
