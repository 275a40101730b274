"""The paper's comparison of the methods: `torchevdown study`. `measures` also works alone."""
