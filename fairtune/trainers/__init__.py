"""The methods. Nothing outside this package names one."""
