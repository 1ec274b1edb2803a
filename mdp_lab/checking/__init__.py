"""A policy and a critic, compared with the truth.

A fault is named only if the critic is at least 10 times closer to that fault's values than to the truth, and
than those values are to 0. The factor is 40 on a model of three states or fewer, and 400 for a critic within
5% of the truth. No half-trained critic may explain it better: neither a mixture of the truth, a constant and
the error that TD learning removes last, nor any of the first 500 sweeps of sound updates from 0.
"""
