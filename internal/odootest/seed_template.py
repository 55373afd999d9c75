"""Seeds the template database. `odoo shell` runs this with `env` defined, and it prints the ids and keys as JSON.

Nothing here depends on the date: the template may be older than the test that restores it.
"""

import json
from typing import Any

from odoo import Command

env: Any = globals()["env"]

AGENT_GROUPS = [
    "base.group_user",
    "base.group_partner_manager",
    "account.group_account_invoice",
    "stock.group_stock_user",
    "sales_team.group_sale_salesman_all_leads",
]


def configure_instance() -> None:
    """Disables the vendor's online services, and moves the attachments into the database so that a dump is complete."""
    parameters = env["ir.config_parameter"]
    for service in (
        "iap",
        "iap.partner_autocomplete",
        "enrich",
        "reveal",
        "sms",
        "snailmail",
    ):
        parameters.set_param(f"{service}.endpoint", "disabled:")
    parameters.set_param("ir_attachment.location", "db")
    env["ir.attachment"].force_storage()
    for bundle in ("web.report_assets_common", "web.report_assets_pdf"):
        env["ir.qweb"]._get_asset_bundle(bundle, js=False).css()


def describe_company(company: Any) -> dict[str, int]:
    """Returns the ids that tests need of company, and creates its warehouse if it has none."""
    warehouses = env["stock.warehouse"].with_company(company)
    warehouse = warehouses.search([("company_id", "=", company.id)])
    if not warehouse:
        warehouse = warehouses.create({"company_id": company.id, "code": "SO"})
    return {
        "ID": company.id,
        "Partner": company.partner_id.id,
        "StockLocation": warehouse.lot_stock_id.id,
        "DeliveryType": warehouse.out_type_id.id,
    }


def create_user(login: str, companies: Any, groups: list[str]) -> Any:
    """Creates a user of companies with the groups of these XML ids."""
    return (
        env["res.users"]
        .with_context(no_reset_password=True)
        .create(
            {
                "name": login,
                "login": login,
                "email": f"{login}@north.test",
                "company_id": companies[0].id,
                "company_ids": [Command.set(companies.ids)],
                "group_ids": [Command.set([env.ref(name).id for name in groups])],
            }
        )
    )


def describe_user(user: Any) -> dict[str, object]:
    """Returns the id of user, and a new API key that does not expire."""
    keys = env["res.users.apikeys"].with_user(user).sudo()
    return {"ID": user.id, "APIKey": keys._generate(None, "tests", None)}


def seed_database() -> dict[str, object]:
    """Creates two companies, both in euros, and their users."""
    configure_instance()
    euro = env.ref("base.EUR")
    euro.active = True
    north = env.company
    south = env["res.company"].create({"name": "South Ltd"})
    env["account.chart.template"].try_loading("generic_coa", south, install_demo=False)
    north.write(
        {"name": "North Ltd", "email": "erp@north.test", "currency_id": euro.id}
    )
    south.write({"email": "erp@south.test", "currency_id": euro.id})
    admin = env.ref("base.user_admin")
    admin.write({"email": "admin@north.test", "company_ids": [Command.link(south.id)]})
    return {
        "North": describe_company(north),
        "South": describe_company(south),
        "Admin": describe_user(admin),
        "Agent": describe_user(create_user("agent", north | south, AGENT_GROUPS)),
        "Restricted": describe_user(create_user("restricted", north, [])),
    }


seed = seed_database()
env.cr.commit()
print(json.dumps(seed))
