"""`nofluke bisect`: finds the commit that made a flaky agent worse."""
