"""The parts of a vLLM server's log, which `readers.server_log` puts together."""
