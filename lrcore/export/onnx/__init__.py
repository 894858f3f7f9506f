"""A model as an ONNX graph, from raw columns to scores. Importing its modules needs the extra `onnx`."""
