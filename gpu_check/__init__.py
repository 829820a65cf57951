"""`make gpu-check`: proves the probe on this machine's vLLM, and writes a report to send.

It runs under vLLM's own interpreter, and needs nothing that vLLM does not bring.
"""
