"""The engine that needs no 3D weights: 2D models lifted onto the scene, and geometry."""
