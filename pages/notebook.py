from npu_ops.ui.notebook.page import notebook_page

notebook_page()
