"""Detection data sets (COCO, YOLO, Pascal VOC), read as labelled boxes."""
