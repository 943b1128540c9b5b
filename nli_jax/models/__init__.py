"""Defines the models, which map arrays to logits and know no file, config, loss or device.

Each is called as `model(inputs, syntax, rngs)`; dropout is on when `rngs` is given. Pang et al.
(2019) add syntax in two ways, both from syntactic word representations (SWRs), the states of a
parser's encoder. Late fusion (+LF) gives the classifier each sentence's last SWR. Syntactic
attention (+SA) adds the SWRs' dot products to the attention scores.
"""
