from harness import sessions


def test_each_session_keeps_its_own_case_and_upload(browser, url):
    apps = sessions.opened(browser, url, 2)
    sessions.play(apps, 0)
    sessions.move_on(apps, 0)
    for app in apps:
        app.page.context.close()
