variable "hosts" { type = any }
variable "fleet" { type = string }
variable "key" { type = string }
variable "ssh_args" { type = string }
variable "wait" { default = "2m" }
variable "playbook_args" { default = [] }
variable "motto" {
  default   = "PRIVATE-motto"
  sensitive = true
}

# Stands for the cloud. Its address is not known before the apply.
resource "terraform_data" "machine" {
  for_each = var.hosts
  input    = each.value.address
}

module "confgap" {
  source = "./confgap"
  hosts = {
    for name, host in var.hosts : name => merge(host, { address = terraform_data.machine[name].output })
  }
  group_variables = {
    all = {
      ansible_user                 = "ops"
      ansible_become               = true
      ansible_ssh_private_key_file = var.key
      ansible_ssh_common_args      = var.ssh_args
      ansible_python_interpreter   = "/usr/bin/python3"
    }
    web = { motto = var.motto }
  }
  playbook      = "../ansible/site.yml"
  playbook_args = var.playbook_args
  fleet         = var.fleet
  wait          = var.wait
}

output "confgap_inventory" {
  value     = module.confgap.inventory
  sensitive = true
}

output "confgap_fleet" { value = module.confgap.fleet }

output "db_password" {
  value     = "PRIVATE-password"
  sensitive = true
}
