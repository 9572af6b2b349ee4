from dataclasses import replace


def test_a_notebook_shows_the_rule_with_names_as_text(proxy):
    page = replace(proxy, metrics=["<b>", "visits", "clicks"], steps=[])._repr_html_()
    assert "effect on &lt;b&gt;" in page and "<b>" not in page and "ship if composite" in page
