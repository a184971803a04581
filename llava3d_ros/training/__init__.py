"""3D-LLaVA's two stages (section 3.4), on one trainer. `llava3d train` runs them."""
