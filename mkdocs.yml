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

exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  anchors: warn
  links:
    not_found: info  # some lead to the repository's files; the tests follow every link

nav:
  - Home: index.md
  - Find bad data: [checking.md, comparing.md]
  - Declare a sample: [guide.md, schemas.md, recipes.md]
  - Load: [datasets.md, files.md, loading.md]
  - Train at scale: [long-runs.md, language-models.md, vision.md, frameworks.md]
  - Look something up: [api.md, command-line.md, findings.md, formats.md, limits.md, performance.md]
