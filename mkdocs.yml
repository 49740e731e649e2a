site_name: typedata
site_description: Declare one sample; get a checked PyTorch dataset, a collate and a fast loader.
use_directory_urls: false  # so that the site also opens from a folder
strict: true

theme:
  name: material
  font: false  # it would be fetched from Google
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  anchors: warn
  links:
    not_found: info  # some lead to the repository's files; the tests follow every link

nav:
  - Home: index.md
  - Getting started:
      - guide.md
      - tour.md
      - recipes.md
  - Checking data:
      - checking.md
      - warnings.md
      - duplicates.md
      - comparing.md
      - excluding.md
      - errors.md
      - command-line.md
  - Declaring:
      - schemas.md
      - schema-files.md
      - inputs.md
      - media.md
  - Loading:
      - datasets.md
      - tables.md
      - layouts.md
      - streams.md
      - loading.md
      - batches.md
      - bad-samples.md
      - bucketing.md
      - randomness.md
      - resuming.md
      - distributed.md
  - With other libraries:
      - torchvision.md
      - monai.md
      - language-models.md
      - frameworks.md
  - Reference:
      - api.md
      - glossary.md
      - performance.md
      - limits.md
      - how-it-works.md
