runCondition: benchmarks.find.result.score > 0.8 && !benchmarks["Second try"].result.passed
