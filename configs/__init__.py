"""The presets and example jobs, as YAML."""
