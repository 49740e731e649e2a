"""`typed_trainer`: a Hugging Face trainer that reads through our loaders."""
