# conda env create -f environment.yml (or: micromamba create -f environment.yml)
name: ppce
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - accelerate>=1.1
  - beautifulsoup4>=4.13
  - captum>=0.7
  - click>=8.2
  - filelock>=3.20
  - gensim>=4.4,<5
  - h5py>=3.11
  - huggingface_hub>=1.0
  - ipykernel>=6.29
  - ipywidgets>=8.1
  - jinja2>=3.1
  - jupyterlab>=4.2
  - latex2mathml>=3.77
  - lazy-loader>=0.4
  - loky>=3.5
  - matplotlib-base>=3.9
  - nbconvert-core>=7.16,<8
  - nbformat>=5.10
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2
  - papermill>=2.7,<3
  - pillow>=10
  - platformdirs>=4
  - pooch>=1.8
  - protobuf>=4.25
  - psutil>=5.9
  - pyarrow>=17
  - pydantic>=2.9
  - pytorch>=2.6
  - requests>=2.32
  - ruamel.yaml>=0.18
  - safetensors>=0.6
  - scikit-learn>=1.6
  - scipy>=1.13
  - seaborn-base>=0.13
  - sentencepiece>=0.2
  - submitit>=1.5.2
  - tqdm>=4.66
  - transformers>=5.17,<6
  - urllib3>=2.6.3
  - pip
  - pip:
      # ppce itself, with sacremoses, sentencex and mwparserfromhell, whose versions decide
      # which sentences are sampled.
      - -e .
      - sacremoses==0.2.0
      - sentencex==1.0.32
      - mwparserfromhell==0.7.2
