# Your own GPU machines. Each needs the same release of Python 3.11, rsync, an NVIDIA driver, and SSH by key;
# for train.compile also gcc, g++ and Python's headers.
# Set the values marked FILL IN, then run this from the checkout:  ray up --no-config-cache cluster-lab.yaml
# It adds a line to the account's ~/.bashrc, and its `ray stop` ends any Ray that the account runs on these machines.
cluster_name: lnray-lab
auth_mode: token  # `ray up` makes ~/.ray/auth_token and copies it to the nodes

provider:
  type: local
  head_ip: 192.0.2.10  # FILL IN
  worker_ips: [192.0.2.11]  # FILL IN

auth:
  ssh_user: FILL-IN
  ssh_private_key: ~/.ssh/lnray  # FILL IN: a key for this cluster alone, since the head gets a copy

# Every node installs this checkout, with the versions of constraints.txt.
file_mounts:
  ~/.lnray/source/lnray: lnray
  ~/.lnray/source/analysis: analysis
  ~/.lnray/source/sweeps: sweeps
  ~/.lnray/source/pyproject.toml: pyproject.toml
  ~/.lnray/source/constraints.txt: constraints.txt
  ~/.lnray/source/README.md: README.md
rsync_exclude: [__pycache__]

# One environment for each host, in case they share a home folder.
setup_commands:
  - python3.11 -m venv ~/.lnray/venv-$HOSTNAME
  - grep -q .lnray/venv ~/.bashrc || echo 'export PATH="$HOME/.lnray/venv-$HOSTNAME/bin:$PATH"' >> ~/.bashrc
  - cd ~/.lnray/source && ~/.lnray/venv-$HOSTNAME/bin/python -m pip install -q -c constraints.txt '.[cluster]'

# Each node takes the address at which SSH reached it, which settles the choice on a machine that has several.
# Jobs inherit the head's variables: a lasting folder for downloads and features, and time to stop cleanly.
# Ray's newer autoscaler never starts the workers of a local provider.
head_start_ray_commands:
  - ray stop
  - >-
    LNRAY_DATA=~/lnray-data RAY_JOB_STOP_WAIT_TIME_S=30 RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
