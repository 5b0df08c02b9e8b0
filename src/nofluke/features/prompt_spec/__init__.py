"""`nofluke test` and `nofluke.run_spec`: run files in the Prompt Spec format."""
