"""What a step does inside a pipeline's pod."""
