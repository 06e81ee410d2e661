from npu_ops.ui.start import start_page

start_page()
