from playwright.sync_api import expect

from tests.lab import PASSWORD
from tests.sharing.nginx import behind_nginx
from tests.web.browser import new_context, serious_findings


def sign_in(page, name, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password", exact=True).fill(password)
    page.get_by_role("button", name="Sign in").click()


def test_a_guest_behind_a_proxy_signs_in_sees_what_they_may_do_and_is_signed_out(browser, new_lab, tmp_path):
    with behind_nginx(lab := new_lab(), tmp_path) as (url, _):
        lab.account("visitor", "guest")
        run = lab.ends(lab.submit(command="echo theirs", name="not-the-guests"))["id"]
        with new_context(browser, lab, signed_in=False, ignore_https_errors=True) as context:
            page = context.new_page()
            page.goto(f"{url}/runs/{run}/log")
            sign_in(page, "visitor", "a wrong one")
            expect(page.get_by_role("alert")).to_contain_text("is wrong")
            expect(page.get_by_label("Name")).to_have_value("visitor")
            expect(page.get_by_label("Password", exact=True)).to_have_value("a wrong one")
            assert serious_findings(page) == []
            sign_in(page, "visitor")
            expect(page.get_by_text("theirs", exact=True)).to_be_visible()
            page.get_by_role("button", name="visitor").click()
            expect(page.get_by_role("button", name="Delete")).to_have_count(0)

            page.get_by_role("menuitem", name="Change password").click()
            for label, text in (
                ("Old password", PASSWORD),
                ("New password", "a new one"),
                ("The new one again", "a new one"),
            ):
                page.get_by_label(label).fill(text)
            page.get_by_role("button", name="Change", exact=True).click()
            expect(page.get_by_text("Your password is changed.")).to_be_visible()
            expect(page.get_by_text("in use here")).to_be_visible()
            expect(page.get_by_role("button", name="Revoke")).to_have_count(0)

            page.get_by_role("link", name="New run").click()
            expect(page.get_by_text("Drop a folder or an archive")).to_be_visible()
            assert page.url.startswith(f"{url}/new")
            expect(page.get_by_text("My script")).to_have_count(0)

            lab.client.user_rm("visitor")
            expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
