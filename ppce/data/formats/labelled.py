from ppce.data.formats.labelled_files import read_labelled as read_labelled
