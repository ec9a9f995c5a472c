name: Install trainstack
description: Python and the project's requirements.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.11"
        cache: pip
    - run: python -m pip install --quiet -r requirements.txt
      shell: bash
