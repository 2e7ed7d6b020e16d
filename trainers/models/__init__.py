"""The plain models: backbones from (batch, time, width) to the same shape, and the ResNet."""
