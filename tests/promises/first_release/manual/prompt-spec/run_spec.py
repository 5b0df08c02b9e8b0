results = nofluke.run_spec("spec.yaml", benchmarks=["Finds a book"], output_path="results.json")
assert results["verdict"] == "passed"
