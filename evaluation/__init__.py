"""The command line: prompt sweeps, reports and blind-spot mining, on a running ComfyUI."""
