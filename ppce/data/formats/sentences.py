from ppce.data.formats.corpus_files import read_files as read_files
