output "inventory" {
  description = "The hosts as an inventory that both Ansible and confgap read."
  value       = local.inventory
}

output "fleet" {
  description = "The name of the hosts in the history."
  value       = var.fleet
}
