site_name: mdp-lab
site_description: Ground truth for actor-critic
docs_dir: build/docs  # Gathered by tools/site_pages.py.
site_dir: build/site
use_directory_urls: false  # So that the site also opens from a folder.

theme:
  variant: classic
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette: {primary: blue grey, accent: deep orange}
extra_css: [site.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            extensions: [tools.site_markup:PlainDocstrings]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.arithmatex: {generic: true, inline_syntax: [dollar], block_syntax: [dollar]}
  - tools.site_markup:MathML
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # As on GitHub.

nav:
  - Start:
      - Home: index.md
      - Tutorial: tutorial.md
      - How-to guides: guides.md
      - From stable-baselines3: from-sb3.md
      - Glossary: glossary.md
  - Test your code:
      - Audit a script: audit-script.md
      - Audit a function: audit.md
      - Check an agent: checking.md
  - Exact answers:
      - Conventions: conventions.md
      - Models: models.md
      - Your own environment: simulators.md
      - Values: exact-values.md
      - Estimators: estimators.md
      - Gradients: gradients.md
      - RLOO and GRPO: groups.md
      - Continuous actions: lqg.md
      - Notebooks and data frames: results.md
  - Train agents:
      - On-policy: training.md
      - Off-policy: off-policy.md
      - Masks and pictures: spaces.md
      - Evaluate and export: using-agents.md
      - Run folders: run-folders.md
      - Many seeds: many-seeds.md
      - Sweeps: sweeps.md
  - Theory:
      - Studies: studies.md
      - Proofs: proofs.md
      - Identities: identities.md
  - Reference:
      - Commands and names: reference.md
      - API:
          - mdp_lab: api/mdp_lab.md
          - mdp_lab.auditing: api/mdp_lab.auditing.md
          - mdp_lab.lqg: api/mdp_lab.lqg.md
          - mdp_lab.plots: api/mdp_lab.plots.md
          - mdp_lab.studies: api/mdp_lab.studies.md
          - mdp_lab.zoo: api/mdp_lab.zoo.md
          - deep: api/deep.md
          - Options of the agents: api/options.md
          - proofs: api/proofs.md
          - Methods: api/methods.md
      - Results: benchmarks.md
      - Limits: limits.md
  - The project:
      - Contributing: CONTRIBUTING.md
      - Architecture: architecture.md
      - Changelog: CHANGELOG.md
