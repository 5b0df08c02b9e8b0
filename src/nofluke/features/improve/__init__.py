"""`nofluke skill` and `nofluke optimize`: test whether a skill or a new prompt makes an agent better."""
