"""An agent for other programs: stable-baselines3's tools, torch.export and ONNX."""
