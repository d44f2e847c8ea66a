---
iofleet_agent_pyz: ""
