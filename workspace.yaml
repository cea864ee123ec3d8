load_from:
  - python_module: r2e_assets.defs.definitions
