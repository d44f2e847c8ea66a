---
iofleet_agent_api: "{{ iofleet_agent_api_url | regex_replace('/+$', '') }}/api/v1"
iofleet_agent_token_name: "provisioned agent on {{ iofleet_agent_host }}"
iofleet_agent_request:
  headers:
    Authorization: "Bearer {{ lookup('ansible.builtin.env', 'IOFLEET_TOKEN') | trim }}"
  ca_path: "{{ iofleet_agent_ca_file or none }}"
  use_proxy: "{{ iofleet_agent_api_url is not search('://(localhost|127[.]|.::1.)') }}"
  follow_redirects: none
iofleet_agent_live_tokens: >-
  {{ iofleet_agent_tokens.json | selectattr('name', 'eq', iofleet_agent_token_name)
     | selectattr('role', 'eq', 'agent') | rejectattr('revoked_at') | map(attribute='id') | list }}
iofleet_agent_found: "{{ iofleet_agent_survey.stdout | from_json }}"
iofleet_agent_runs_exporter: >-
  {{ iofleet_agent_node_exporter | length > 0 and iofleet_agent_node_exporter_managed | bool }}
iofleet_agent_check_workers: >-
  import pathlib, sys;
  sys.excepthook = lambda kind, problem, _: print(problem, file=sys.stderr);
  sys.path.insert(0, "/usr/local/lib/iofleet/iofleet-agent.pyz");
  from iofleet_agent.workers_file import load_workers;
  load_workers(pathlib.Path(sys.argv[1]))
iofleet_agent_examples_folder: /usr/local/lib/iofleet/actions
iofleet_agent_examples:
  ceph-stop-osd: {args: ID, counts: [1, 2], has_undo: true}
  ceph-kill-osd: {args: ID, counts: [1, 2], has_undo: true}
  md-fail-member: {args: "ARRAY, MEMBER", counts: [2], has_undo: true}
  link-down: {args: INTERFACE, counts: [1], has_undo: true}
  ipmi-power-off: {args: "BMC, USER, PASSWORD_FILE", counts: [3], has_undo: true}
  drop-caches: {args: "", counts: [0], has_undo: false}
iofleet_agent_example_actions: >-
  {{ iofleet_agent_actions | dict2items | selectattr('value.example', 'defined') | list }}
