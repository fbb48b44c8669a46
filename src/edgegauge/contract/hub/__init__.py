"""What the files of a Hugging Face repository declare: config.json and its neighbours."""
