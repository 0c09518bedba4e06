ansible_user: deploy
ansible_ssh_common_args: -o ProxyJump=bastion.example.com
