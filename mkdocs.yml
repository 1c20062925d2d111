site_name: bayeshap
site_description: Shapley values that say how sure they are.
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Guide: index.md
  - Using it:
      - How to choose: choosing.md
      - Trees, linear models and Pipelines: trees.md
      - Three uncertainties: uncertainty.md
      - Stopping rules: stopping.md
      - Plots and diagnosis: plots.md
      - Reason codes: reasons.md
      - Reports: reports.md
      - Inputs and limits: inputs.md
      - Long and distributed runs: long-runs.md
      - Costly models: costly-models.md
      - "Example: retrieved passages": passages.md
      - "Example: data sources": data-sources.md
      - Moving from shap: from-shap.md
  - Other questions:
      - Interactions: interactions.md
      - Loss and global importance: loss-and-global.md
      - Removing a feature: removal.md
      - Text and images: text-and-images.md
      - Fairness: fairness.md
  - Other estimators:
      - NumPyro: numpyro.md
      - Gradients: gradients.md
      - FastSHAP: fastshap.md
      - MetaSHAP: meta.md
  - Reference:
      - API: api.md
      - Glossary: glossary.md
      - The method: method.md
      - The permutation estimator: background.md
      - Benchmarks: benchmarks.md
      - File format: file-format.md
      - Architecture: architecture.md
      - Contributing: contributing.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
