- name: Install spectax
  ansible.builtin.copy:
    src: "{{ spectax_binary | expanduser | realpath }}"
    dest: "{{ spectax_path }}"
    mode: "0755"

- name: Name this run
  ansible.builtin.set_fact:
    spectax_run_folder: "{{ spectax_folder }}/{{ now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}"

- name: Copy the plan
  ansible.builtin.copy:
    src: "{{ spectax_plan | expanduser | realpath }}"
    dest: "{{ spectax_run_folder }}/plan.toml"
    mode: "0600"
    directory_mode: "0755"

- name: Count the host as lost until it is seen again
  ansible.builtin.set_fact:
    spectax_lost: true

- name: Run the plan
  ansible.builtin.command:
    argv: >-
      {{ [spectax_path, 'run', '--plan', 'plan.toml', '--on', spectax_on, '-o', 'result.jsonl']
         + ['--machine-name', inventory_hostname] + (['--yes'] if spectax_yes | bool else [])
         + spectax_args }}
    chdir: "{{ spectax_run_folder }}"
  timeout: "{{ spectax_run_timeout | int }}"
  register: spectax_ran
  changed_when: true
  failed_when: false

- name: Follow the host through its reboots
  ansible.builtin.include_tasks: follow.yml
  when: spectax_ran is unreachable or (spectax_on == 'reboot' and spectax_ran.rc | default(1) <= 0)

- name: Count the host as back
  ansible.builtin.set_fact:
    spectax_lost: false

- name: Fetch the results
  ansible.builtin.fetch:
    src: "{{ spectax_run_folder }}/result.jsonl"
    dest: "{{ spectax_fetched_path }}"
    flat: true
    fail_on_missing: false
  register: spectax_fetch

- name: Note the results
  ansible.builtin.set_fact:
    spectax_fetched: "{{ spectax_fetched_path }}"
  when: spectax_fetch.dest is defined

- name: Note a run that failed
  ansible.builtin.fail:
    msg: >-
      {{ 'spectax ended with status %s: %s' % (spectax_ran.rc, spectax_ran.stderr or spectax_ran.msg)
         if spectax_ran.rc | default(0) > 0 else 'no results: ' ~ spectax_fetch.msg }}
  when: spectax_ran.rc | default(0) > 0 or spectax_fetched is not defined
