"""`nofluke label` and `nofluke calibrate`: collect labels from people, and measure a judge against them."""
