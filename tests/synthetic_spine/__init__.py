"""A synthetic bundle in SpineFairBench's layout, at any scale. It shares no code with the product.

Nothing in it is patient data or real model output: the reports are assembled from model-written
sentences and the images are noise. The same arguments give the same bytes.
"""
