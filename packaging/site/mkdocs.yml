# `./dev docs` builds the site from what gather.py and Doxygen have put into docs_dir.
site_name: streamfile
docs_dir: ../../build/site-source
site_dir: ../../build/site
strict: true
# The site then also works from a folder, with no web server.
use_directory_urls: false

theme:
  name: material
  # Fonts would be fetched from another host.
  font: false
  features: [navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Overview: README.md
  - Tutorial:
      - In C++: docs/tutorial.md
      - In Python: docs/tutorial-python.md
  - Recipes:
      - docs/recipes/README.md
      - docs/recipes/job-queue.md
      - docs/recipes/webhooks.md
      - docs/recipes/outbox.md
      - docs/recipes/account.md
      - docs/recipes/counters.md
      - docs/recipes/device-fleet.md
      - docs/recipes/log-capture.md
      - docs/recipes/pubsub.md
  - Guides for programs:
      - docs/installing.md
      - docs/upgrading.md
      - docs/store.md
      - docs/subscriptions.md
      - docs/retries.md
      - docs/queues.md
      - docs/state.md
      - docs/embedding.md
      - docs/testing.md
      - docs/tracing.md
      - docs/python.md
      - docs/c.md
      - docs/pipelines.md
      - docs/pubsub.md
  - Guides for operators:
      - docs/operating.md
      - docs/retention.md
      - docs/replication.md
      - docs/guarantees.md
      - docs/performance.md
  - Reference:
      - Classes and functions: reference/index.html
      - docs/tools.md
      - docs/glossary.md
      - docs/format.md
      - docs/format-replica.md
      - docs/format-seastreamer.md
  - For contributors:
      - CONTRIBUTING.md
      - docs/architecture.md
