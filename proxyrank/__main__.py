"""`python -m proxyrank`"""

from proxyrank.cli import main

main(prog_name="proxyrank")
