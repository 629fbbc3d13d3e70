"""From a pile of unlabelled images to sorted folders: what to label, and where each image goes."""
