"""The organic model: what a person does next, going by their history. The maths alone, for serving and training."""
