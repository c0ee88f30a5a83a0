site_name: bayeslin
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: material
  font: false
  features: [content.code.copy]
markdown_extensions: [attr_list, tables, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/fence_examples.py]
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
            docstring_options: { warn_missing_types: false }
nav:
  - Getting started: index.md
  - workflow.md
  - Modelling:
      - formulas.md
      - likelihoods.md
      - noise.md
      - priors.md
      - methods.md
      - answers.md
      - checking.md
      - plots.md
      - numpyro.md
      - classic-toolkit.md
  - How to:
      - ab-test.md
      - calibration.md
      - large-data.md
      - command-line.md
      - files.md
      - migrating.md
  - Reference:
      - accuracy.md
      - performance.md
      - file-format.md
      - limits.md
      - architecture.md
      - api.md
