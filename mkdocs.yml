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
  - How to:
      - how-to/choosing.md
      - how-to/trees.md
      - how-to/stopping.md
      - how-to/plots.md
      - how-to/diagnosis.md
      - how-to/reasons.md
      - how-to/reports.md
      - how-to/interactions.md
      - how-to/loss-and-global.md
      - how-to/fairness.md
      - how-to/removal.md
      - how-to/text-and-images.md
      - how-to/language-models.md
      - how-to/games.md
      - how-to/costly-models.md
      - how-to/long-runs.md
      - how-to/priors.md
      - how-to/gradients.md
      - how-to/fastshap.md
      - how-to/from-shap.md
  - Explanation:
      - explanation/uncertainty.md
      - explanation/limits.md
      - explanation/coalitions.md
      - explanation/permutations.md
      - explanation/trees.md
      - explanation/meta.md
  - Reference:
      - reference/api.md
      - reference/inputs.md
      - reference/models.md
      - reference/benchmarks.md
      - reference/file-format.md
      - reference/glossary.md
  - For maintainers:
      - architecture.md
      - contributing.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:  # the plots share their parameters, which their class lists
              warn_unknown_params: false
              warn_missing_types: false
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
